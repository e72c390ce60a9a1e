use super::*;
use std::collections::BTreeMap;

fn filled(count: usize) -> Table<usize> {
    let mut table = Table::new();
    for index in 1..=count {
        assert_eq!(table.insert(24 * index, index), Ok(None));
    }
    table
}

/// How many calls a review takes if each may do the least work.
fn steps_of_review(table: &mut Table<usize>) -> usize {
    let (mut cursor, mut steps) = (0, 1);
    while !table.review_some(&mut cursor, 1, |_, _| Verdict::Settle) {
        steps += 1;
    }
    steps
}

#[test]
fn table_agrees_with_a_plain_map_and_reviews_only_unsettled_entries() {
    let (mut table, mut model) = (Table::new(), BTreeMap::new());
    for step in 0..90_000usize {
        let key = step * 7919 % 19_997 * 24;
        let is_draining = step / 15_000 % 3 > 0;
        if (step % 7 == 0) == is_draining {
            let old = model.insert(key, (step, false));
            assert_eq!(table.insert(key, step), Ok(old.map(|(value, _)| value)));
        } else {
            assert_eq!(table.remove(key), model.remove(&key).map(|(value, _)| value));
        }
        if step % 7000 == 500 {
            table.shrink(5000);
            table.unsettle();
            for (_, settled) in model.values_mut() {
                *settled = false;
            }
        }
        if step % 1000 == 999 {
            let verdict = |value: usize| [Verdict::Settle, Verdict::Leave, Verdict::Remove][value % 3];
            let mut seen = BTreeMap::new();
            table.review(|key, &mut value| {
                assert_eq!(seen.insert(key, (value, false)), None);
                verdict(value)
            });
            assert!(seen.iter().eq(model.iter().filter(|(_, (_, settled))| !settled)));
            model.retain(|_, (value, settled)| {
                *settled = verdict(*value) == Verdict::Settle;
                verdict(*value) != Verdict::Remove
            });
            assert_eq!(table.iter().count(), model.len());
        }
    }
}

#[test]
fn a_table_shrinks_in_steps_and_keeps_its_unsettled_entries() {
    let mut table = filled(64_000);
    table.review(|_, value| if *value % 640 == 0 { Verdict::Leave } else { Verdict::Remove });
    let mut steps = 1;
    while !table.shrink(1000) {
        assert!((1..=100).all(|index| table.get(24 * 640 * index) == Some(640 * index)));
        steps += 1;
    }
    assert_eq!((steps, table.nodes.len(), table.buckets.len()), (63, 256, 512));
    let mut reviewed = 0;
    table.review(|_, _| {
        reviewed += 1;
        Verdict::Remove
    });
    assert_eq!((reviewed, table.len()), (100, 0));
}

#[test]
fn a_review_passes_over_settled_entries_by_the_thousand() {
    let mut table = filled(16 * 4096);
    assert_eq!(steps_of_review(&mut table), 16 * 64);
    table.touch(24 * 5000).unwrap();
    assert_eq!(steps_of_review(&mut table), 16 + 1);
}
