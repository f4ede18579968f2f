auto:
  method: tm
  lineage: {orderings: $parents, max_rounds: 2, joint: true}
