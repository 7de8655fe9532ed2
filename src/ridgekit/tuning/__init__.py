"""From settings and rows to a model: the recipe, the plan, the searches and the blend."""
