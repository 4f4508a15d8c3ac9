"""The commands that read or change a group's state: `explain`, `learn`, `mute` and `forget`.

Each is laid out like any other command. `bus/commands/` does their work in Kafka.
"""
