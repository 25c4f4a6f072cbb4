# A recursive network, and budgets of its steps.
model: new
out: latent
kind: latent
new: {layers: 1, width: 8, heads: 1}
task: {name: sudoku, side: 4, blanks: 1, size: 16}
prompt: {style: scratchpad}
latent: {updates: 1, cycles: 1, steps: 2, ema: 0.5}
train: {optimizer: muon, steps: 60, prompts: 16, lr: 3.0e-2, save_every: 100}
eval: {problems: 4, samples: 2, temperature: 1.0, reach: false}
budgets:
  steps: {strategy.steps: [1, 2]}
