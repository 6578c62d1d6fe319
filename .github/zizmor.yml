rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions may follow a major version; all others need a commit.
        actions/*: ref-pin
        "*": hash-pin
