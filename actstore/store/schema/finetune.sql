-- Each fine-tuning study. Its model, set and pretrained are the key of the other fine-tuning tables.
create table finetune_studies (
    model varchar,         -- The architecture, then each setting that is not the default, as in resnet18:epochs=10
    stimuli varchar,       -- The set's name
    pretrained boolean,    -- True if only the fully connected part learnt; false if everything did, from scratch
    architecture varchar,  -- alexnet, vgg11, vgg16, resnet18, resnet50 or googlenet
    reference varchar,     -- If the images are a paper's, their name in the table published; else NULL
    gradcam_layer varchar, -- The last convolutional stage, at which Grad-CAM is always taken
    settings json,         -- Weights, epochs, views, splits, size, inversion and normalisation
    fingerprint varchar    -- Digest of the settings, weights, images, labels and masks
);

-- The learning curve of each seed, on randomly rotated, flipped and zoomed images.
create table finetune_epochs (
    model varchar,       -- The study's model
    stimuli varchar,     -- The set's name
    pretrained boolean,  -- Whether only the fully connected part learnt
    seed integer,        -- The seed, from 0
    epoch integer,       -- The epoch, from 1
    split varchar,       -- training or validation
    accuracy double,     -- Per cent correct
    loss double          -- Mean cross-entropy, with GoogLeNet's auxiliary losses where they are trained
);

-- What each seed's finished network answers to each image as it is.
create table finetune_predictions (
    model varchar,       -- The study's model
    stimuli varchar,     -- The set's name
    pretrained boolean,  -- Whether only the fully connected part learnt
    seed integer,        -- The seed, from 0
    file varchar,        -- The image's name within the set
    item varchar,        -- Its item
    split varchar,       -- training or validation, for this seed
    label varchar,       -- Its true class
    predicted varchar,   -- The network's answer
    probability double   -- The probability that the network gives to the true class
);

-- Each study's last epoch over all its seeds, beside people.
create table finetune_summary (
    model varchar,                  -- The study's model
    stimuli varchar,                -- The set's name
    pretrained boolean,             -- Whether only the fully connected part learnt
    seeds integer,                  -- The number of finished seeds
    epochs integer,                 -- The number of epochs of each
    training_accuracy double,       -- Per cent correct on the training images: the mean over seeds
    training_accuracy_sd double,    -- Its standard deviation; NULL with one seed
    validation_accuracy double,     -- Per cent correct on the validation images: the mean over seeds
    validation_accuracy_sd double,  -- Its standard deviation; NULL with one seed
    training_loss double,           -- Cross-entropy on the training images: the mean over seeds
    training_loss_sd double,        -- Its standard deviation; NULL with one seed
    validation_loss double,         -- Cross-entropy on the validation images: the mean over seeds
    validation_loss_sd double,      -- Its standard deviation; NULL with one seed
    d_prime double,                 -- Sensitivity, with the alphabetically first class as signal; NULL with over two
    criterion double,               -- Criterion c; above 0 is a bias against the first class; NULL with over two
    human_accuracy double,          -- People's mean per cent correct; NULL if there is none for this task
    human_sd double,                -- Its standard deviation over people
    human_n integer,                -- The number of people
    t double,                       -- Crawford's t, above 0 where people do better, with human_n - 1 degrees of freedom
    p double                        -- Its two-sided p value
);

-- Confusion matrices of the validation images as they are, pooled over seeds.
create table finetune_confusion (
    model varchar,       -- The study's model
    stimuli varchar,     -- The set's name
    pretrained boolean,  -- Whether only the fully connected part learnt
    label varchar,       -- The true class
    predicted varchar,   -- The network's answer
    n bigint,            -- The number of such answers
    share double         -- Per cent of all the answers
);

-- Each class against the others, on the validation images as they are.
create table finetune_classes (
    model varchar,       -- The study's model
    stimuli varchar,     -- The set's name
    pretrained boolean,  -- Whether only the fully connected part learnt
    label varchar,       -- The class
    accuracy double,     -- Per cent of its images that are answered correctly: the mean over seeds
    accuracy_sd double,  -- Its standard deviation; NULL with one seed
    t double,            -- Paired t over seeds, of that accuracy against the other classes'; NULL if it is undefined
    p double,            -- Its two-sided p value
    d_prime double,      -- Sensitivity with this class as the signal, pooled over seeds
    criterion double     -- Criterion c; above 0 is a bias against this class
);

-- Whether two classes differ in background area, in the images as the network is shown them.
create table finetune_confound (
    model varchar,        -- The study's model
    stimuli varchar,      -- The set's name
    pretrained boolean,   -- Whether only the fully connected part learnt
    label varchar,        -- The first class
    other_label varchar,  -- The second class
    area double,          -- The first's mean background area, in pixels
    other_area double,    -- The second's
    paired boolean,       -- True for a t-test paired by item; false for Welch's, where items lack one of the classes
    t double,             -- t; 0 if no areas differ, and NULL if it is undefined or infinite
    df double,            -- Its degrees of freedom
    p double              -- Its two-sided p value
);

-- Where each seed's Grad-CAM map for the true class falls, for each validation image.
create table gradcam_regions (
    model varchar,       -- The study's model
    stimuli varchar,     -- The set's name
    pretrained boolean,  -- Whether only the fully connected part learnt
    layer varchar,       -- The layer at which the map is taken
    seed integer,        -- The seed, from 0
    file varchar,        -- The image's name within the set
    label varchar,       -- Its true class
    region varchar,      -- roi, for an image that has a mask, or background
    share double,        -- Per cent of the map's sum that lies in the region; NULL if the map is all zero
    area double          -- Per cent of the image that lies in the region
);
