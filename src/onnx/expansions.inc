// The tables of expansions, one for each file. Whoever includes this defines the macro.
TIERCEL_FAMILY(upgrade_expansions)
TIERCEL_FAMILY(attention_expansions)
TIERCEL_FAMILY(normalization_expansions)
TIERCEL_FAMILY(sequence_expansions)
TIERCEL_FAMILY(mathematics_expansions)
TIERCEL_FAMILY(classical_model_expansions)
