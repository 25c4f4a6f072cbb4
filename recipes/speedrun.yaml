model: HuggingFaceTB/SmolLM2-135M
task: {name: arithmetic, operations: ["+"], digits: [2, 3], test_digits: [2, 3, 4]}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {algorithm: maxrl, stratified: true, steps: 80, prompts: 16, samples: 4, lr: 2.0e-5}
eval: {problems: 120, samples: 32, exact: true}
