# Every algorithm on mixed arithmetic, each with the same 3,840 training samples.
# It serves to choose one, so it uses the validation split. Confirm the choice on the test split.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+", "-", "*"], digits: [2]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {max_samples: 3840, steps: 1000, prompts: 8, samples: 16, lr: 2.0e-5, save_every: 1000}
eval: {split: validation, problems: 120, samples: 256, reach: false}
arms:
  grpo: {}
  dr-grpo: {train.algorithm: dr-grpo}
  rloo: {train.algorithm: rloo}
  dapo: {train.algorithm: dapo}
  prorl: {train: {algorithm: prorl, reset_every: 16, validate_every: 0, reset_patience: 0}}
  pass-at-k: {train.algorithm: pass-at-k}
  maxrl: {train.algorithm: maxrl}
  random-reward: {train.algorithm: random-reward}
  format-reward: {train.algorithm: format-reward}
