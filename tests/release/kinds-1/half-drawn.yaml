# Stopped while it wrote the trained model's samples, in the middle of a line.
out: half-drawn
model: arms/grpo/teach/model
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
train: {steps: 2, prompts: 8, samples: 8, lr: 1.0e-2}
eval: {problems: 4, samples: 8, temperature: 1.0}
