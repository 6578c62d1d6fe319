# Without always_run, a change that only deletes or links would go unread.
- id: git-evolve-critic
  name: git-evolve critic
  description: Refuses staged changes to the harness that leak a task, game the score or hold a secret.
  entry: git-evolve hook pre-commit
  language: python
  stages: [pre-commit, pre-merge-commit]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: 3.2.0

- id: git-evolve-push
  name: git-evolve critic and push guard
  description: Screens a pushed branch, and refuses a tip of evolve/* that the journal does not know.
  entry: git-evolve hook pre-push
  language: python
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: 3.2.0
