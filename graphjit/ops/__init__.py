"""The op catalogue: each op's shape rule, lowering and gradient, side by side."""
