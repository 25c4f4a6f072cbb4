# The Tower of Hanoi as moves in text against a program, taught on 1 to 5 disks and tested on 1 to 10.
model: HuggingFaceTB/SmolLM2-135M
kind: sft
task: {name: hanoi, pieces: [1, 2, 3, 4, 5], test_pieces: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], size: 600}
prompt: {style: scratchpad}
traces: {form: direct}
sampling: {max_tokens: 300}
train: {prompts: 5, lr: 3.0e-4, warmup_steps: 4, schedule: linear, save_every: 120}
eval: {problems: 60, samples: 1, temperature: 0, reach: false, fair: false, base_tries: 0}
stages:
  text: {train.steps: 120}
  program:
    model: base
    strategy: {name: program, instruct: false, turns: 2}
    train.steps: 24
    eval.against: text
