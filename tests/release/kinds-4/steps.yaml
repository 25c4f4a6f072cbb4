# A comparison with a trainer's folder of checkpoints, one of which is chosen.
task: {name: arithmetic, digits: 1, size: 40}
prompt: {template: "{problem} ="}
sampling: {max_tokens: 6}
eval: {problems: 6, samples: 8, temperature: 1.0, fair: false, fair_problems: 4, base_tries: 0}
