memory:
  examples: 1        # how many remembered examples the model is shown
  retrieval: words   # match examples by shared `words` or by shared `letters`
# A reply that is no tool's name is dropped (`exact`), taken for the `nearest` name, or replaced
# by the tool of the best example that was `recalled`.
parsing: exact
sampling:
  temperature: 0.7
  max_tokens: 12
voting:
  samples: 1         # replies drawn per message; the commonest tool wins
