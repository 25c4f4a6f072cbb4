# A finished run, with a prompt search and further tries of the base.
model: base
kind: sft
task: {path: digits.csv}
prompt: {template: "{problem} ="}
traces: {form: direct}
sampling: {max_tokens: 6}
train: {steps: 200, prompts: 16, lr: 3.0e-2, save_every: 1000}
eval: {problems: 8, samples: 8, temperature: 1.0, fair_problems: 2, fair_temperatures: [0.5]}
