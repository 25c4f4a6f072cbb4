# ProRL against plain GRPO over 600 steps of mixed arithmetic, with pass@k along the way.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+", "-", "*"], digits: [2]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 600, prompts: 4, samples: 8, lr: 1.0e-5, save_every: 200, stop_without_gradient: false}
eval: {problems: 120, samples: 256, every: 200}
arms:
  grpo: {}
  prorl:
    train: {algorithm: prorl, validate_problems: 48}
