# Teach SmolLM2-360M word problems with a chain of thought: train on ASDiv and MAWPS, and test on SVAMP and GSM8K.
model: HuggingFaceTB/SmolLM2-360M
task:
  mix:
    - {hub: MU-NLPC/Calc-asdiv_a, split: test, columns: {answer: result}}
    - {hub: MU-NLPC/Calc-mawps, columns: {answer: result}}
  test: {hub: MU-NLPC/Calc-svamp, split: test, columns: {answer: result}}
prompt:
  style: few-shot
  template: |-
    Question: Mia has 14 stickers. She gets 9 more from her brother. How many stickers does she have?
    Answer: Mia has 14 + 9 = 23 stickers. The answer is 23.

    Question: There are 6 trays with 7 rolls on each. The baker sells 10 rolls. How many rolls are left?
    Answer: There are 6 * 7 = 42 rolls, so 42 - 10 = 32 are left. The answer is 32.

    Question: A farm has 31 goats, 5 dogs and 18 sheep. How many more goats than sheep does it have?
    Answer: It has 31 - 18 = 13 more goats than sheep. The answer is 13.

    Question: Omar packs 72 plums into 8 equal bags. How many plums are in each bag?
    Answer: Each bag has 72 / 8 = 9 plums. The answer is 9.

    Question: {problem}
    Answer:
sampling: {max_tokens: 64, stop: ["\n"]}
train:
  {algorithm: maxrl, stratified: true, steps: 84, prompts: 16, samples: 4, temperature: 0.8,
   lr: 1.0e-5, warmup_steps: 5, schedule: linear, save_every: 21}
# The curves and the verdict take a part of SVAMP. With so few further tries, it cannot be `expanded`.
eval:
  problems: 120
  samples: 8
  base_tries: 128
  reach: false
  fair_prompts:
    - |-
      Question: Mia has 14 stickers. She gets 9 more from her brother. How many stickers does she have?
      Answer: Mia starts with 14 stickers and gets 9 more, so she has 14 + 9 = 23. The answer is 23.

      Question: There are 6 trays with 7 rolls on each. The baker sells 10 rolls. How many rolls are left?
      Answer: There are 6 * 7 = 42 rolls. After selling 10, there are 42 - 10 = 32. The answer is 32.

      Question: {problem}
      Answer:
# Greedy decoding is as sharp as a model gets, so a gain on these is not mere sharpening.
benchmarks:
  SVAMP:
    hub: MU-NLPC/Calc-svamp
    split: test
    columns: {answer: result}
    eval: {problems: 1000, samples: 1, temperature: 0, fair_temperatures: [], base_tries: 0}
  GSM8K:
    name: gsm8k
    sampling: {max_tokens: 160}
    eval: {problems: 200, samples: 1, temperature: 0, fair: false, base_tries: 0}
