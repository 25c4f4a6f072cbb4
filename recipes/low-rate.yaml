# Mixed arithmetic at a tenth of the usual learning rate, beside random rewards at the same rate.
# If those do no harm and GRPO still narrows, then the reward narrows, and not the size of the steps.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+", "-", "*"], digits: [2]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 100, prompts: 8, samples: 16, lr: 2.0e-6, save_every: 1000}
eval: {problems: 120, samples: 256, reach: false}
arms:
  grpo: {}
  random-reward: {train.algorithm: random-reward}
