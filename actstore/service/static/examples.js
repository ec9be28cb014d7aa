// Worked examples for the SQL console.

export const EXAMPLES = {
  "Which properties does each model show?": `select model, battery, metric, property, verdict, reason, value, by_sign, paper
from verdicts
order by model, battery, place, metric`,

  "Which model is most like the brain?": `select battery, metric, model, value, ci_low, ci_high, properties
from likeness
order by battery, metric, value desc`,

  "Mirror confusion through depth": `select model, stimuli, coalesce(label, layer) as layer, value, ci_low, ci_high
from effects join layers using (model, layer, depth)
where effect = 'mirror_confusion' and metric = 'euclidean'
order by model, stimuli, depth`,

  "Which layer comes nearest to the brain?": `select model, stimuli, effect, measure, metric,
    layer, e.value, p.value as brain
from effects as e join published as p using (effect, measure)
where subject = 'brain'
qualify row_number() over (
    partition by model, stimuli, effect, measure, metric order by abs(e.value - p.value)
) = 1
order by all`,

  "Does the metric matter?": `pivot (
    select model, stimuli, effect, measure, metric, value
    from effects join models using (model)
    where layer = output and metric is not null
) on metric in ('euclidean', 'cosine') using first(value)
order by all`,

  "Items that go against their effect": `select model, stimuli, effect, measure, metric, item,
    i.value, e.value as effect_value
from effect_items as i
join effects as e using (model, stimuli, effect, measure, metric, layer)
join models using (model)
where layer = output and i.value * e.value < 0
order by abs(i.value) desc
limit 100`,

  "Fine-tuned networks beside people": `select model, stimuli, pretrained, validation_accuracy, human_accuracy, t, p
from finetune_summary
order by validation_accuracy desc`,
};
