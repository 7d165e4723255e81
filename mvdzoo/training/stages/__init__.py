"""The stages of training. `recipe.STAGES` names them."""
