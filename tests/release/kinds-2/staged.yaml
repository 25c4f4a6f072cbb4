# The fair test, exact pass@k, the new controls, and each new kind of training.
model: new
out: staged
new: {layers: 1, width: 8, heads: 1}
task: {name: arithmetic, digits: [1, 2], size: 60}
prompt: {template: "{problem} ="}
traces: {form: direct}
sampling: {max_tokens: 6}
train: {steps: 2, prompts: 8, samples: 8, lr: 1.0e-2, save_every: 100}
eval: {problems: 6, samples: 8, temperature: 1.0, reach: false}
stages:
  teach: {kind: sft, train: {steps: 60, lr: 3.0e-2}}
  rl:
    train: {forward_kl: 0.1, curriculum: true}
    eval: {fair: true, fair_problems: 4, fair_temperatures: [0.5], exact: true, divergence: true}
    controls: {sharpened: true}
  mixed: {kind: interpolate, model: teach, interpolate: {trained: rl, weight: 0.5}}
  on-policy: {model: teach, train: {algorithm: distill, teacher: rl}}
