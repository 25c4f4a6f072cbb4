# Qwen2.5-Math-7B on GSM8K, with Yue et al.'s settings. For 8 GPUs.
# Yue: arXiv 2504.13837. Liu: arXiv 2503.20783. Neither paper has this very run: see docs/backends.md.
model: Qwen/Qwen2.5-Math-7B
task: {name: gsm8k}
prompt:
  style: few-shot  # raw text, here with no examples: the tokenizer's chat template is not used
  # Yue: Qwen's zero-shot boxed prompt, the same for the base and the trained model.
  template: |
    <|im_start|>system
    You are a helpful assistant.<|im_end|>
    <|im_start|>user
    {problem}
    Please reason step by step, and put your final answer within \boxed{}.<|im_end|>
    <|im_start|>assistant
sampling:
  max_tokens: 3000  # Liu. Yue's 16,384 do not fit this model's context of 4,096
  stop: ["<|im_end|>"]  # ours: a base model may close its turn without its end token
train:
  rollouts: auto  # vLLM wherever it is installed
  steps: 150  # Yue's first checkpoint; about five passes over GSM8K
  prompts: 256  # Yue. Ours is that they make one update, so nothing is off-policy or clipped
  samples: 8  # Yue, Liu
  lr: 1.0e-6  # Yue, Liu: constant
  temperature: 1.0  # Liu
  kl: 0  # Yue, Liu
  sharding: zero2  # ours: sampling needs whole weights, so zero3 would save nothing
  save_every: 10  # ours
eval:
  backend: auto
  problems: 1319  # the whole test set
  samples: 128  # Yue, who go to 1,024 on AIME. Run again with eval.samples=1024 to top up
  temperature: 0.6  # Yue
  top_p: 0.95  # Yue
