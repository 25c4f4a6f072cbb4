# Teach SmolLM2-135M to add, and test it on longer sums too. About 12 minutes on two cores.
model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+"], digits: [2, 3], test_digits: [2, 3, 4]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 160, prompts: 8, samples: 16, lr: 1.0e-5}
eval: {problems: 120, samples: 32, exact: true}
