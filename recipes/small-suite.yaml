# SmolLM2-360M against its instruct model on three benchmarks, with a chain of thought, on two cores.
# To fit there, it takes few problems and leaves out the fair test, further tries, reach, the sharpened base and the KL.
model: HuggingFaceTB/SmolLM2-360M
trained: HuggingFaceTB/SmolLM2-360M-Instruct
benchmarks:
  GSM8K: {name: gsm8k}
  SVAMP: {name: svamp}
  MATH-500: {name: math-500}
# After a bare "Answer:", the instruct model ends its turn at once about half the time.
prompt:
  style: few-shot
  template: |-
    Question: Mia has 14 stickers. She gets 9 more from her brother. How many stickers does she have?
    Answer: Let's think step by step. Mia starts with 14 stickers and gets 9 more, so she has 14 + 9 = 23. The answer is 23.

    Question: There are 6 trays with 7 rolls on each. The baker sells 10 rolls. How many rolls are left?
    Answer: Let's think step by step. There are 6 * 7 = 42 rolls. After selling 10, there are 42 - 10 = 32. The answer is 32.

    Question: {problem}
    Answer: Let's think step by step.
sampling: {max_tokens: 192, stop: ["\nQuestion"]}
eval: {problems: 40, samples: 16, fair: false, base_tries: 0, reach: false, divergence: false}
controls: {sharpened: false}
