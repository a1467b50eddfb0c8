"""The `graph` section of pipeline.yaml. Where the streaming paper gives a value, a comment has it."""

from pydantic import Field

from em_pipeline.config.section import Section

GRAPH_TAG = "em-pipeline/graph"  # asks a run for the model


class GraphSettings(Section):
    dimensions: int = Field(default=128, ge=2, le=1024)  # paper: 300
    window: int = Field(default=3, ge=1, le=100)  # paper: 3
    walk_length: int = Field(default=5, ge=2, le=1000)  # paper: 60
    walks_per_node: int = Field(default=80, ge=1, le=1000)
    epochs: int = Field(default=1, ge=1, le=100)
    negatives: int = Field(default=3, ge=1, le=100)
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    # A step goes to a value with a chance in proportion to 1 / log(1 + its degree) ** rarity.
    rarity: float = Field(default=1, ge=0, le=8)  # paper: log smoothing
    column_nodes: bool = False  # paper: true
    walk_from_values: bool = False  # paper: true
    # The paper's k and n: how many similar records a new record looks for, and how many each record keeps.
    searched: int = Field(default=10, ge=1, le=1000)
    neighbours: int = Field(default=10, ge=1, le=1000)


class GraphSection(GraphSettings):
    """The matcher's settings, and when and on what a project trains it."""

    eager: bool = False  # the next run pre-trains it, so that every record has neighbours
    pretrain: bool = True  # False: it starts empty, and holds only records that came in partitions
