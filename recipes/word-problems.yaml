# Train SmolLM2-135M on the MAWPS word problems, and test it on SVAMP.
model: HuggingFaceTB/SmolLM2-135M
task:
  hub: MU-NLPC/Calc-mawps
  columns: {answer: result}
  test: {name: svamp}
prompt: {style: few-shot}
sampling: {max_tokens: 8}
train: {steps: 60, prompts: 8, samples: 16, lr: 1.0e-5, save_every: 60}
eval: {problems: 120, samples: 128}
