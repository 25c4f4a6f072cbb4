import pytest
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, RLOOConfig, RLOOTrainer

from rl import rewards
from tests.tiny import byte_tokenizer, tiny_model


@pytest.mark.parametrize(
    "columns",
    [
        {"solution": ["1200"] * 2},
        {"answer": [1200] * 2, "solution": ["Adding gives it."] * 2},
        {"answer": ["600+600 = <<600+600=1200>>1200\n#### 1,200"] * 2},
        {"solution": ["Adding 3 gives $\\boxed{1200}$."] * 2},
        {"reward_model": [{"style": "rule", "ground_truth": "1200"}] * 2},
        {"reward_model": [{"ground_truth": ["1200"]}] * 2, "extra_info": [{"index": 0}] * 2},
        {"final_answer": [["$1200$"]] * 2, "solution": [["Adding gives it."]] * 2},
        {"expected_answer": [1200.0] * 2},
        {"solution": ["$1200$"] * 2, "label": [True] * 2},
        {"target": [1200] * 2},
        {"label": ["1200"] * 2},
    ],
)
def test_the_usual_gold_columns(columns):
    assert rewards.accuracy_reward(["\\boxed{1200}", "3"], **columns) == [1, 0]


def test_a_gold_that_does_not_verify_earns_nothing():
    assert rewards.accuracy_reward(["", "None"], answer=["", None]) == [None, None]
    unusable = [float("nan"), [], ["1", "2"]]
    assert rewards.accuracy_reward(["nan", "[]", "1"], answer=unusable) == [None] * 3


def test_a_think_block_that_was_opened_for_the_model_counts():
    prompts, plain = ["Q <think>\n"] * 2, ["hm</think><answer>7</answer>", "\\boxed{7}"]
    assert rewards.accuracy_reward(plain, prompts, answer=["7"] * 2) == [1, 0]
    assert rewards.format_reward(plain, prompts) == [1, 0]
    chats = [
        [{"role": "assistant", "content": plain[0]}],
        [{"role": "assistant", "reasoning_content": "hm", "content": "\\boxed{7}"}],
        [{"role": "assistant", "reasoning_content": "\\boxed{7}", "content": None}],
    ]
    asked = [[{"role": "user", "content": "Q"}]] * 3
    assert rewards.accuracy_reward(chats, asked, answer=["7"] * 3) == [1, 1, 0]
    assert rewards.format_reward(chats, asked) == [1, 1, 0]


@pytest.mark.parametrize("chat", [False, True])
def test_they_drop_into_a_stock_trainer(chat, adder, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(adder())
    tokenizer.chat_template = "{{ messages[0].content }}"
    texts = {f"{a} + 2 =": str(a + 2) for a in range(1, 8)}
    rows = [
        {"prompt": [{"role": "user", "content": text}] if chat else text, "solution": gold}
        for text, gold in texts.items()
    ]
    functions = ["accuracy_reward", "format_reward", "repetition_reward", "language_reward"]
    config = GRPOConfig(
        str(tmp_path),
        max_steps=1,
        num_generations=32,
        per_device_train_batch_size=32 * 7,
        max_completion_length=3,
        use_cpu=True,
        bf16=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        AutoModelForCausalLM.from_pretrained(adder()),
        [getattr(rewards, name) for name in functions],
        config,
        Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    trainer.train()
    logged = trainer.state.log_history[0]
    assert 0 < logged["rewards/accuracy_reward/mean"] < 1
    assert logged["rewards/format_reward/mean"] == 0
    assert logged["grad_norm"] > 0


@pytest.mark.parametrize("classes", [(GRPOConfig, GRPOTrainer), (RLOOConfig, RLOOTrainer)])
@pytest.mark.parametrize("is_special", [False, True])
@pytest.mark.parametrize(("opening", "paid"), [("<think>\n", [0, 1, 0]), ("", [1, 1, 0])])
def test_thinking_that_a_template_opens_has_to_end(opening, paid, is_special, classes, tmp_path):
    config_class, trainer_class = classes
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(["</think>"], special_tokens=is_special)
    tokenizer.chat_template = "{{ messages[0].content }}{{ opening }}"
    rows = [{"prompt": [{"role": "user", "content": "3 + 4"}], "answer": "7"}] * 3
    config = config_class(
        str(tmp_path),
        chat_template_kwargs={"opening": opening},
        beta=0.0,
        use_cpu=True,
        bf16=False,
        report_to="none",
    )
    trainer = trainer_class(
        tiny_model("llama"),
        [rewards.accuracy_reward],
        config,
        Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    written = ["Maybe \\boxed{7}", "Hm.</think>\\boxed{7}", "Hm.</think>\\boxed{8}"]
    ids = tokenizer(written).input_ids
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    replies = [[{"role": "assistant", "content": text}] for text in texts]
    found = trainer._calculate_rewards(rows, [row["prompt"] for row in rows], replies, ids)
    assert found.flatten().tolist() == paid
