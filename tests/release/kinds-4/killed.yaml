# Killed in its fourth step. Its metrics go one step past its checkpoint.
model: base
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
train: {steps: 4, prompts: 4, samples: 8, lr: 1.0e-2, save_every: 2}
eval: {problems: 4, samples: 8, temperature: 1.0, fair: false, base_tries: 0}
