"""The paper's two experiments, with the controls that it lacks."""
