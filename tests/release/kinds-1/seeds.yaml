# Seeds that share a base, every control, and LoRA.
out: seeds
model: arms/grpo/teach/model
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
seeds: [0, 1]
train: {steps: 2, prompts: 8, samples: 8, lr: 1.0e-2, lora: 2, save_every: 100}
eval: {problems: 4, samples: 8, temperature: 1.0}
controls: {resample: true, temperatures: [0.7, 1.3], prompts: ["So {problem} ="]}
