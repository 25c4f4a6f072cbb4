# Stopped by SIGTERM in its second step: it has a checkpoint and no model.
out: half-trained
model: arms/grpo/teach/model
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
train: {steps: 4, prompts: 8, samples: 8, lr: 1.0e-2, kl: 0.01, validate_every: 2, validate_problems: 4}
eval: {problems: 4, samples: 8, temperature: 1.0}
