# Train SmolLM2-135M to answer your own problems with a number. Set task.path to a file of them.
model: HuggingFaceTB/SmolLM2-135M
task: {path: problems.jsonl}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 60, prompts: 8, samples: 16, lr: 1.0e-5}
eval: {problems: 120, samples: 128, fair: true, exact: true}
