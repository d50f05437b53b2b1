"""From a network's scores to labels: the calibration, the structure, the rule and its promises."""
