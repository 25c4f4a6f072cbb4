"""`rl.GRPOTrainer` in the place of TRL's, as a user's own script has it."""

import inspect
import json
import subprocess
import sys

import pytest
import torch
import trl
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback

import rl
from tests.grpo.both_trainers import assert_same, build, ends_evenly, flat, rows, train_both

LATER_UPDATES = {"num_iterations": 2, "max_steps": 4, "epsilon": 0.02}


def one_turn(trainer, prompts, group=1):
    """The tokens that the trainer draws. TRL 1.20 takes one argument more than 1.21 does."""
    taken = inspect.signature(trl.GRPOTrainer._generate_single_turn).parameters
    more = {"multimodal_fields": {}} if "multimodal_fields" in taken else {}
    return trainer._generate_single_turn(prompts, None, num_generations=group, **more)[0]


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"gradient_accumulation_steps": 1, "activation_checkpointing": False},
        {"gradient_accumulation_steps": 4, "per_device_train_batch_size": 3, "loss_type": "bnpo"},
        {"loss_type": "grpo", "scale_rewards": "batch", "temperature": 0.7},
        {"loss_type": "dr_grpo", "mask_truncated_completions": True, "max_completion_length": 3},
        {"loss_type": "luspo", "importance_sampling_level": "sequence", **LATER_UPDATES},
        {"loss_type": "cispo", "epsilon_high": 1.02, **LATER_UPDATES},
        {"loss_type": "sapo", **LATER_UPDATES},
        {"loss_type": "vespo", **LATER_UPDATES},
        {"delta": 1.05, "off_policy_mask_threshold": 0.01, **LATER_UPDATES},
        {"steps_per_generation": 4, **LATER_UPDATES},
        {"steps_per_generation": 3, **LATER_UPDATES},
        {"steps_per_generation": 1, **LATER_UPDATES},
        {"steps_per_generation": 1, "num_iterations": 3},
        {"max_steps": -1, "num_train_epochs": 1, "steps_per_generation": 1, "logging_steps": 5},
    ],
    ids=str,
)
def test_the_gradient_and_metrics_are_trls(config, adder, tmp_path):
    assert_same(*train_both(adder(), tmp_path, config=config))


@pytest.mark.parametrize(
    "config",
    [
        {"beta": 0.1, "sync_ref_model": True, "ref_model_sync_steps": 2},
        {"beta": 0.1, **LATER_UPDATES},
        {"entropy_coef": 0.5},
        {"top_p": 0.9, "top_k": 5},
    ],
    ids=str,
)
def test_where_every_row_is_scored_the_entropy_is_trls_too(config, adder, tmp_path):
    assert_same(*train_both(adder(), tmp_path, config=config), estimated=())


def test_rows_with_no_gradient_are_skipped_and_their_entropy_is_estimated(adder, tmp_path):
    config = {"num_generations": 64, "per_device_train_batch_size": 256, "max_steps": 1}
    ours, theirs = train_both(
        adder(), tmp_path, config=config, reward_funcs=lambda prompts, **_: [0.7] * len(prompts)
    )
    assert ours.computed == 1 and not ours.gradients.seen[0].any()
    own, its = (trainer.state.log_history[0]["entropy"] for trainer in (ours, theirs))
    assert own == pytest.approx(its, rel=0.1)


@pytest.mark.parametrize(
    "lora", [{}, {"modules_to_save": ["lm_head"]}, {"use_dora": True}], ids=str
)
def test_conversations_with_lora_and_a_kl_term(lora, adder, tmp_path):
    adapter = LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM", **lora)
    both = train_both(
        adder("qwen2"), tmp_path, config={"beta": 0.1}, chat=True, peft_config=adapter
    )
    assert_same(*both, estimated=())


def test_several_rewards_and_an_evaluation(adder, tmp_path):
    async def short_or_none(completions, answer, **_):
        return [
            -len(text) if gold % 2 else None for text, gold in zip(completions, answer, strict=True)
        ]

    config = {"reward_weights": [1, 0.3], "multi_objective_aggregation": "normalize_then_sum"}
    config |= {"eval_strategy": "steps", "eval_steps": 2, "num_generations_eval": 2}
    more = {"reward_funcs": [ends_evenly, short_or_none], "eval_dataset": rows().take(4)}
    ours, theirs = train_both(adder(), tmp_path, config=config, **more)
    assert any("eval_entropy" in row for row in ours.state.log_history)
    assert_same(ours, theirs)


def test_many_passes_give_the_same_gradient(adder, tmp_path, monkeypatch):
    monkeypatch.setattr("rl.training.grpo.trainer.DEFAULT_BATCH_TOKENS", {"cpu": 20})
    config = {"loss_type": "bnpo", "entropy_coef": 0.1, **LATER_UPDATES}
    assert_same(*train_both(adder(), tmp_path, config=config), estimated=())


def test_each_resumes_the_others_checkpoint_and_ours_goes_on_bit_for_bit(adder, tmp_path):
    config = {"max_steps": 4, "save_strategy": "steps", "save_steps": 2, "beta": 0.1}
    whole, _ = train_both(adder(), tmp_path / "whole", config=config)
    own, its = (tmp_path / "whole" / name / "checkpoint-2" for name in ("Ours", "Theirs"))
    assert {path.name for path in own.iterdir()} == {path.name for path in its.iterdir()}
    assert (own / "config.json").read_text() == (its / "config.json").read_text()
    assert_same(*train_both(adder(), tmp_path / "from-trls", resume=str(its), config=config))
    ours, theirs = train_both(adder(), tmp_path / "from-ours", resume=str(own), config=config)
    assert_same(ours, theirs)
    assert torch.equal(flat(ours.model.parameters()), flat(whole.model.parameters()))


ZERO = {"train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto"}
ZERO |= {"gradient_clipping": "auto", "zero_allow_untested_optimizer": True}


@pytest.mark.parametrize(
    "configs",
    [
        # Groups of four are split between the ranks.
        [{"per_device_train_batch_size": 3}, {"beta": 0.1, "loss_type": "bnpo", **LATER_UPDATES}],
        pytest.param(
            [{"deepspeed": ZERO | {"zero_optimization": {"stage": 2}}}], marks=pytest.mark.slow
        ),
    ],
    ids=["ddp", "zero2"],
)
def test_two_ranks(configs, adder, rank_environments, tmp_path):
    command = [sys.executable, "-m", "tests.grpo.both_trainers", adder(), tmp_path]
    command.append(json.dumps(configs))
    ranks = [subprocess.Popen(command, env=each) for each in rank_environments(2)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("cut", [{}, {"temperature": 0.6, "top_k": 4}, {"top_p": 0.7}], ids=str)
def test_our_sampler_draws_from_trls_distribution(cut, adder, tmp_path):
    counts = []
    for cls in (rl.GRPOTrainer, trl.GRPOTrainer):
        trainer = build(
            cls, adder(), tmp_path, cut | {"max_completion_length": 1, "pad_to_multiple_of": None}
        )
        prompts = [trainer.processing_class.encode("4 + 3 = ")] * 3000
        drawn = torch.tensor(one_turn(trainer, prompts))
        counts.append(drawn.flatten().bincount(minlength=257) / len(prompts))
    assert counts[1].max() < 0.9 and (counts[0] - counts[1]).abs().max() < 0.05
    assert not cut or torch.equal(counts[0] > 0, counts[1] > 0)


def test_bf16_trains_and_the_model_still_generates_and_saves(adder, tmp_path):
    config = {"bf16": True, "model_init_kwargs": {"dtype": "bfloat16"}}
    ours, theirs = train_both(adder(), tmp_path, config=config | {"max_steps": 1})
    assert torch.cosine_similarity(ours.gradients.seen[0], theirs.gradients.seen[0], 0) > 0.98
    ours.save_model(tmp_path / "saved")
    saved = AutoModelForCausalLM.from_pretrained(tmp_path / "saved", dtype="bfloat16")
    prompt = torch.tensor([ours.processing_class.encode("4 + 3 =")])
    texts = [model.eval().generate(prompt, max_new_tokens=2) for model in (ours.model, saved)]
    assert torch.equal(*texts)


def first_tokens(trainer):
    prompts = [trainer.processing_class.encode("4 + 3 = ")] * 1000
    return {ids[0] for ids in one_turn(trainer, prompts)}


ONE_HOT_TOKEN = {"max_completion_length": 1, "temperature": 20.0, "pad_to_multiple_of": None}


@pytest.mark.parametrize("cut", [{"top_k": None}, {"top_k": 9, "top_p": None}], ids=str)
def test_a_cut_of_none_means_what_it_does_to_trl(cut, adder, tmp_path):
    ours, theirs = (
        build(cls, adder(), tmp_path, ONE_HOT_TOKEN | cut)
        for cls in (rl.GRPOTrainer, trl.GRPOTrainer)
    )
    assert ours.on_tree and first_tokens(ours) == first_tokens(theirs)


def test_a_script_can_change_the_trainers_generation_config(adder, tmp_path, capsys):
    trainer = build(rl.GRPOTrainer, adder(), tmp_path, ONE_HOT_TOKEN)
    assert len(first_tokens(trainer)) > 100
    trainer.generation_config.top_k = 3
    best = first_tokens(trainer)
    assert len(best) == 3
    trainer.generation_config.suppress_tokens = list(best)
    assert not best & first_tokens(trainer) and not best & first_tokens(trainer)
    assert capsys.readouterr().err.count("sets suppress_tokens") == 1


def test_a_step_that_was_cut_short_leaves_nothing_to_the_next_train(adder, tmp_path):
    class Stop(TrainerCallback):
        def on_substep_end(self, args, state, control, **_):
            control.should_training_stop = True

    computed = []
    config = {"max_steps": 1, "steps_per_generation": 1}
    trainer = build(rl.GRPOTrainer, adder(), tmp_path, config, callbacks=[Stop()])
    trainer.train()
    trainer.remove_callback(Stop)
    backward = trainer._backward
    trainer._backward = lambda model, step: computed.append(len(step.rows)) or backward(model, step)
    trainer.train()
    assert computed == [16]


def test_text_prompts_need_no_usable_chat_template(adder, tmp_path):
    trainer = build(rl.GRPOTrainer, adder(), tmp_path, {"max_steps": 1})
    trainer.processing_class.chat_template = {"rag": "", "tool_use": ""}  # and no default
    trainer.train()
    assert trainer.on_tree and trainer.gradients.seen[0].any()


def test_a_rollout_func_with_two_turns_and_an_environments_tokens(adder, tmp_path):
    def two_turns(prompts, trainer):
        asked = trainer.processing_class(prompts)["input_ids"]
        first = one_turn(trainer, asked, 4)
        so_far = [prompt + ids[:1] + [7] for prompt, ids in zip(asked, first, strict=True)]
        second = one_turn(trainer, so_far)
        whole = [ids[-2:] + more[:1] for ids, more in zip(so_far, second, strict=True)]
        made = {"prompt_ids": asked, "completion_ids": whole, "logprobs": None}
        return made | {"env_mask": [[1, 0, 1]] * len(whole)}

    config = {"max_steps": 1, "min_p": 0.9, "pad_to_multiple_of": None}
    trainers = [
        build(cls, adder(), tmp_path, config, rollout_func=two_turns)
        for cls in (rl.GRPOTrainer, trl.GRPOTrainer)
    ]
    for trainer in trainers:
        torch.manual_seed(0)
        trainer.generation_config.temperature = 20.0
        trainer.start = flat(trainer.model.parameters())
        trainer.train()
    assert trainers[0].on_tree
    assert_same(*trainers, estimated=())


def test_a_subclass_can_make_its_own_batch_and_score_it(adder, tmp_path):
    class Mine(rl.GRPOTrainer):
        def _generate_and_score_completions(self, inputs):
            batch = trl.GRPOTrainer._generate_and_score_completions(self, inputs)
            ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], 1)
            mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], 1)
            scored = self.model, ids, mask, batch["completion_ids"].size(1), 8
            with torch.no_grad():
                old = self._get_per_token_logps_and_entropies(*scored)[0]
            return batch | {"old_per_token_logps": old}

    trainers = []
    for cls in (Mine, rl.GRPOTrainer):
        trainers.append(build(cls, adder(), tmp_path, {"max_steps": 1}))
        trainers[-1].start = flat(trainers[-1].model.parameters())
        trainers[-1].train()
    assert trainers[0].on_tree
    assert_same(*trainers)


def test_an_empty_prompt_trains_as_a_padding_token(adder, tmp_path):
    gradients = []
    for empty in ("", "<|endoftext|>"):
        data = Dataset.from_dict({"prompt": ["1", "2", "3", empty], "answer": [1] * 4})
        config = {"max_steps": 1, "shuffle_dataset": False, "temperature": 5.0}
        trainer = build(rl.GRPOTrainer, adder(), tmp_path, config, train_dataset=data)
        trainer.train()
        gradients += trainer.gradients.seen
    assert gradients[0].any() and torch.equal(*gradients)


def test_a_models_own_min_p_is_honoured_as_trl_does(adder, tmp_path):
    drawn = []
    for cls in (rl.GRPOTrainer, trl.GRPOTrainer):
        model = AutoModelForCausalLM.from_pretrained(adder())
        model.generation_config.min_p = 1.0
        config = trl.GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, **ONE_HOT_TOKEN)
        drawn.append(first_tokens(cls(model, ends_evenly, config, rows())))
    assert len(drawn[1]) == 1 and drawn[0] == drawn[1]
