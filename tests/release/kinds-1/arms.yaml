# Arms of stages. Their first stages are equal, and each arm holds its own copy.
model: new
out: arms
new: {layers: 1, width: 8, heads: 1}
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
traces: {form: direct}
sampling: {max_tokens: 6}
train: {prompts: 8, samples: 8, lr: 3.0e-2, save_every: 100}
eval: {problems: 6, samples: 10, temperature: 1.0, reach: false}
stages:
  teach: {kind: sft, train.steps: 60}
  rl: {train: {steps: 2, lr: 1.0e-3}}
arms:
  grpo: {}
  maxrl: {stages.rl.train.algorithm: maxrl}
