# Teach SmolLM2-135M to add, and test it on longer sums too. About 7 minutes on two cores.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+"], digits: [2, 3], test_digits: [2, 3, 4]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train:
  {algorithm: maxrl, stratified: true, steps: 60, prompts: 32, samples: 4, lr: 2.5e-5, adam_betas: [0.7, 0.99]}
eval: {problems: 120, samples: 32, exact: true}
