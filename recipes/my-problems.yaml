# Train SmolLM2-135M, or the model that you name, on your own problems. Set task.path to their file.
model: HuggingFaceTB/SmolLM2-135M
task: {path: problems.jsonl}
train: {steps: 60, prompts: 8, samples: 16, lr: 1.0e-5}
eval: {problems: 120, samples: 128}
