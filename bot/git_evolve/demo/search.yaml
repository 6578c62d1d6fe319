proposer:
  search:
    prompts: [agent/system.md]
    settings:
      agent/config.yaml:
        memory.examples:
          values: [0, 1, 3, 5]
          component: memory
          why: Examples guide the reply, and cost tokens.
        memory.retrieval:
          values: [words, letters]
          component: context_mgmt
          why: It decides which examples are recalled.
        parsing:
          values: [exact, nearest, recalled]
          component: output_plumbing
          why: It decides what becomes of a reply that is no tool's name.
        sampling.temperature: [0.2, 0.7]
        voting.samples:
          values: [1, 3]
          component: control_flow
          why: More votes are steadier, and dearer.
