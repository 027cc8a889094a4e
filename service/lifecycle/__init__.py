"""An experiment's state machine: `transition.transition`, and the rules that it is made of.

Nothing here does I/O. The reconciler observes, stores the result and carries out its actions.
"""
