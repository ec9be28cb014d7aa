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
    n bigint,         -- The number of independent groups of stimuli behind the value
    p double,         -- Two-sided p value against 0; NULL for a share of hits, and without an interval
    p_corrected double  -- The same after Holm's correction for all the analysed layers of this measure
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

-- The same measures without each group of stimuli in turn, from which their intervals come.
create table effect_groups (
    model varchar,          -- The model's name
    stimuli varchar,        -- The set's name
    effect varchar,         -- The effect's name
    measure varchar,        -- Which of the effect's numbers this is
    metric varchar,         -- The distance metric; NULL where the measure uses none
    layer varchar,          -- The layer's name
    groups varchar[],       -- The groups' names
    leave_one_out double[]  -- The measure without each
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
    verdict varchar,   -- yes or no if the intervals lie wholly above or below the smallest effect that counts, else undetermined
    effect varchar,    -- The effect of the measure that is shown, which is always the property's first
    measure varchar,   -- That measure
    value double,      -- Its value
    ci_low double,     -- Lower end of its 95% interval
    ci_high double,    -- Upper end of its 95% interval
    paper varchar,     -- The paper's verdict for this network, if the paper tested it; compare it with by_sign
    by_sign varchar,   -- The verdict by the paper's rule: its own measures, by their values alone
    reason varchar,    -- Why the verdict is not yes
    n bigint,          -- The number of independent groups of stimuli behind the value
    p double,          -- Its two-sided p value against 0
    p_corrected double -- The same after Holm's correction for the analysed layers
);

-- How like the brain each model is: the mean over properties of value / brain, clipped to 0..1. It is no published score.
create table likeness (
    model varchar,            -- The model's name
    study varchar,            -- The study whose properties these are
    battery varchar,          -- The sets, as in verdicts
    metric varchar,           -- The distance metric of the properties that use one
    value double,             -- From 0 to 1
    ci_low double,            -- Lower end of its 95% interval over stimuli
    ci_high double,           -- Upper end of its 95% interval over stimuli
    properties integer,       -- The number of properties that all the ranked models have, over which the mean is taken
    property_names varchar[]  -- Their names
);

-- The difference between each two models, tested on the same stimuli for both.
create table differences (
    analysis varchar,   -- What is compared: likeness
    stimuli varchar,    -- The battery
    data varchar,       -- The study
    metric varchar,     -- The distance metric
    measure varchar,    -- The number that is compared
    model_a varchar,    -- The model with the higher value
    model_b varchar,    -- The other
    value double,       -- The first's value less the second's
    ci_low double,      -- Lower end of its 95% interval
    ci_high double,     -- Upper end of its 95% interval
    p double,           -- Two-sided p value
    p_corrected double  -- The same after Holm's correction for all pairs of the ranked models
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
