name: A wrong diagnosis, or another fault
description: gpumend named the wrong cause, missed one, or did not do what its manual says.
body:
  - type: textarea
    id: what
    attributes:
      label: What happened
      description: >-
        Give the command that you ran, what it said, and what you expected. If you know the real
        cause, or what made the GPU work, say that too.
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: The output of gpumend report
      description: >-
        Activate the environment, run `gpumend report`, and paste all of its output. It holds only
        names that are known to be public. We can replay the diagnosis from it.
    validations:
      required: true
  - type: textarea
    id: log
    attributes:
      label: The program's own error, if there is one
      description: gpumend does not clean this text, so take out any private names and tokens.
      render: text
