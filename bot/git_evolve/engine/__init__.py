"""The engine, which drafts, measures, spends, journals and moves refs for every method."""
