-- The models in the store. A name stands for one set of weights, preprocessing, pooling and precision.
create table models (
    model varchar,       -- The model's name in this store
    source varchar,      -- The architecture, hub name or file that it was built from
    weights varchar,     -- pretrained, random:SEED, or the file that was loaded
    output varchar,      -- The layer at which verdicts are taken: what the model returns; NULL if that is not clear
    preprocessing json,  -- Size, fit, background, mean, deviation and channel order
    pool varchar,        -- mean or cls if layers were pooled before storing, else NULL
    dtype varchar,       -- The precision of the stored values
    identity varchar,    -- Digest of what the network computes, the preprocessing, pooling and precision
    step double          -- The number that a checkpoint was given, such as its epoch
);

-- Every layer of each model, extracted or not.
create table layers (
    model varchar,    -- The model's name
    layer varchar,    -- The module's path, or input
    depth integer,    -- Its place in the forward pass; input is 0
    label varchar,    -- The field's name for it, such as conv4_3, if it has one
    kind varchar,     -- The module's class
    shape integer[],  -- The shape of one image's activations
    units bigint      -- The number of values for one image
);

-- The layers that can be read, for each model and set.
create table activations (
    model varchar,        -- The model's name
    stimuli varchar,      -- The set's name
    layer varchar,        -- The layer's name
    images integer,       -- The number of distinct files
    derived_from varchar  -- The stored layer from which it is computed on reading; NULL if it is stored itself
);

-- The rows of each set's table. Every factor of any set is a further column, of text.
create table stimuli (
    stimuli varchar,  -- The set's name
    number integer,   -- The row's place in the set's table, from 1
    file varchar,     -- The image's name within the set
    digest varchar    -- SHA-256 of the image
);

-- Provenance: one row for each piece of work that finished.
create table runs (
    command varchar,      -- extract, analyze, distances, compare or finetune
    model varchar,        -- The model's name
    stimuli varchar,      -- The set's name
    effect varchar,       -- The effect that was analysed, if any
    metric varchar,       -- The metric that was used, if any
    started timestamp,    -- When the work began, in UTC
    seconds double,       -- How long it took, including work that shared its reads
    fingerprint varchar,  -- Digest of the weights, preprocessing, images, table and definitions that went in
    details json,         -- Settings, such as the runner, the device and the layers
    versions json         -- The versions of actstore and its libraries
);

-- What each result was computed from. A result is shown only while all its inputs have these digests.
create table dependencies (
    kind varchar,  -- The kind of result, such as effect, verdict, matrix, rsa or cka
    keys json,     -- The values of the columns that pick out its rows
    inputs json    -- For each input: its kind, its name, the part of it that was used, and its digest
);

-- The data and definitions that results depend on, as they were last used.
create table sources (
    kind varchar,     -- data, metric, effect, study or methods
    name varchar,     -- Its name
    part varchar,     -- For data, the set with which they were matched
    digest varchar,   -- Digest of the values or the definition
    file varchar,     -- The file or folder that it was read from, if any
    study varchar,    -- Or the entry point of the study that defines it
    content varchar,  -- Digest of the bytes of that file, folder or study
    stamp varchar     -- Digest of the sizes and times of that file or folder
);

-- The store's records that the tables models, layers, stimuli and activations mirror.
create table records (
    record varchar,   -- Its kind and name
    checksum varchar  -- CRC32 of the record, and of those that it refers to, when it was entered
);
