# A small student learns long sums from a larger teacher's samples, against learning them by RL.
model: new
new: {layers: 4, width: 64}
task: {name: arithmetic, digits: [2, 3, 4, 5], size: 10000}
prompt: {style: scratchpad}
traces: {tag: think, style: compact}
sampling: {max_tokens: 64, batch_tokens: 200000}
train: {optimizer: muon, prompts: 16, lr: 1.0e-2, warmup_steps: 30, schedule: linear, save_every: 200, batch_tokens: 4096}
eval: {problems: 300, samples: 8, reach: false}
stages:
  teacher: {kind: sft, train.steps: 600}
  samples: {kind: collect, collect: {problems: 6400, samples: 1, temperature: 0.6}}
  student: {kind: sft, model: new, new: {layers: 3, width: 48}, train.steps: 350}
  by-rl:
    train: {steps: 150, samples: 8, lr: 1.0e-3, warmup_steps: 10}
    eval: {fair: true}
  distilled:
    kind: sft
    model: student
    sft: {data: samples, epochs: 1}
    eval: {against: by-rl, fair: true}
  on-policy:
    model: student
    train: {algorithm: distill, teacher: teacher, steps: 150, samples: 8, lr: 1.0e-3, warmup_steps: 10}
    eval: {against: by-rl, fair: true}
