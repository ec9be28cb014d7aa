-- Whole dissimilarity matrices, each pair of files once. Larger ones are kept in Zarr alone.
create table distances (
    model varchar,    -- The model's name
    stimuli varchar,  -- The set's name
    layer varchar,    -- The layer's name
    depth integer,    -- The layer's place in the forward pass; input is 0
    metric varchar,   -- The distance metric
    file_a varchar,   -- The file of the two that came first in the set
    file_b varchar,   -- The other file
    distance double   -- Their distance; NULL where it is undefined
);

-- Representational similarity between each layer and measured dissimilarities.
create table rsa (
    model varchar,              -- The model's name
    stimuli varchar,            -- The set's name
    data varchar,               -- The name of the measured dissimilarities
    layer varchar,              -- The layer's name
    depth integer,              -- The layer's place in the forward pass; input is 0
    metric varchar,             -- The distance metric
    method varchar,             -- pearson, spearman or kendall_tau_a
    value double,               -- The correlation, averaged over subjects
    ci_low double,              -- Lower end of the 95% bootstrap interval over stimuli
    ci_high double,             -- Upper end of the 95% bootstrap interval over stimuli
    p double,                   -- One-sided p value from permuting the stimuli
    noise_ceiling_low double,   -- Lower bound of the noise ceiling; NULL with one subject
    noise_ceiling_high double,  -- Upper bound of the noise ceiling; NULL with one subject
    n_pairs bigint,             -- The number of pairs that were compared
    n_subjects integer          -- The number of subjects
);

-- Linear centred kernel alignment between the layers of two models.
create table cka (
    stimuli varchar,      -- The set's name
    model varchar,        -- The first model
    layer varchar,        -- Its layer
    depth integer,        -- That layer's place in the forward pass
    other_model varchar,  -- The second model
    other_layer varchar,  -- Its layer
    other_depth integer,  -- That layer's place in the forward pass
    value double,         -- Linear CKA
    debiased double       -- The same with the unbiased estimate of HSIC
);
