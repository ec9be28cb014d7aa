-- Each measure of each effect, at each layer.
create table effects (
    model varchar,    -- The model's name
    stimuli varchar,  -- The set's name
    effect varchar,   -- The effect's name
    measure varchar,  -- Which of the effect's numbers this is; most effects have only index
    metric varchar,   -- The distance metric; NULL where the measure uses none
    layer varchar,    -- The layer's name
    depth integer,    -- The layer's place in the forward pass; input is 0
    value double,     -- The measure; NULL where it is undefined
    sem double,       -- Standard error (jackknife); NULL with fewer than two groups
    ci_low double,    -- Lower end of the 95% jackknife interval
    ci_high double,   -- Upper end of the 95% jackknife interval
    n bigint          -- The number of independent groups of stimuli behind the value
);

-- The same measures, item by item.
create table effect_items (
    model varchar,    -- The model's name
    stimuli varchar,  -- The set's name
    effect varchar,   -- The effect's name
    measure varchar,  -- Which of the effect's numbers this is
    metric varchar,   -- The distance metric; NULL where the measure uses none
    layer varchar,    -- The layer's name
    depth integer,    -- The layer's place in the forward pass; input is 0
    item varchar,     -- The set's item, or the file where the effect goes by image
    value double      -- The item's own value; NULL where it is undefined
);

-- Whether each model shows each property of each study, at its output layer.
create table verdicts (
    model varchar,     -- The model's name
    battery varchar,   -- builtin, with any options (builtin:quick, builtin:seed=1), or own for your sets
    property varchar,  -- The property's name
    place integer,     -- Its place among its study's properties, from 1
    metric varchar,    -- The distance metric; NULL where the property uses none
    stimuli varchar,   -- The set, or the two sets joined by a plus sign
    layer varchar,     -- The layer at which the verdict is taken
    verdict varchar,   -- yes, no or undetermined
    effect varchar,    -- The effect of the deciding measure: the one that comes nearest to failing, or fails most
    measure varchar,   -- The deciding measure
    value double,      -- Its value
    ci_low double,     -- Lower end of its 95% interval
    ci_high double,    -- Upper end of its 95% interval
    paper varchar      -- The paper's verdict for this network, if the paper tested it
);

-- Values from the literature: those of brains and people, and the papers' tables.
create table published (
    source varchar,   -- Where the value comes from
    subject varchar,  -- brain, or the network that the paper tested
    effect varchar,   -- The effect, the property, or the fine-tuning set
    measure varchar,  -- Which number this is
    value double,     -- The value, if it is a number
    verdict varchar   -- yes or no, for a paper's verdict on a property
);
