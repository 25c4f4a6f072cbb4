# DAPO on new seeds and the test split, beside GRPO stopped as early.
model: HuggingFaceTB/SmolLM2-135M
seeds: [1, 2]
task: {name: arithmetic, operations: ["+", "-", "*"], digits: [2]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {prompts: 8, samples: 16, lr: 2.0e-5, save_every: 1000}
eval: {problems: 120, samples: 256, reach: false}
arms:
  dapo: {train: {algorithm: dapo, max_samples: 3840, steps: 1000}}
  # DAPO's budget buys it 9 to 11 steps. Fewer steps alone may keep coverage.
  grpo-11-steps: {train: {steps: 11}}
