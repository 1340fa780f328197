use super::*;

/// Makes calls that take so many microseconds shared and alone, and counts those that ran alone.
fn calls_alone(sharing: &mut Sharing, calls: usize, [shared, alone]: [u64; 2]) -> usize {
    let call = |_: &usize| {
        let advice = sharing.advise(&[7]);
        let is_alone = advice.way == Way::Alone;
        if advice.is_timed {
            let time = Duration::from_micros(if is_alone { alone } else { shared });
            sharing.record(time, 40);
        }
        is_alone
    };
    (0..calls).filter(call).count()
}

#[test]
fn it_follows_the_faster_way_as_that_changes() {
    let mut sharing = Sharing::default();
    for _ in 0..3 {
        assert!(calls_alone(&mut sharing, 10_000, [450, 200]) > 9_500);
        assert!(calls_alone(&mut sharing, 10_000, [120, 200]) < 1_500);
    }
}

#[test]
fn a_small_gain_is_taken_for_noise() {
    let mut sharing = Sharing::default();
    calls_alone(&mut sharing, 100, [1000, 970]);
    assert_eq!(sharing.way, Way::Shared);
}

#[test]
fn lost_trials_cost_under_half_a_percent() {
    for alone in [110, 140, 200, 3000] {
        let tried = calls_alone(&mut Sharing::default(), 100_000, [100, alone]) as u64;
        assert!(tried > 0 && tried * (alone - 100) < 100_000 * 100 / 200);
    }
}

#[test]
fn what_was_learnt_holds_for_the_same_sizes_only() {
    let mut sharing = Sharing::default();
    calls_alone(&mut sharing, 40, [450, 200]);
    assert_eq!(sharing.advise(&[7]).way, Way::Alone);
    assert_eq!(sharing.advise(&[8]).way, Way::Shared);
}

#[test]
fn calls_that_run_different_numbers_of_kernels_are_not_compared() {
    let mut sharing = Sharing::default();
    for _ in 0..1000 {
        let trips = match sharing.advise(&[]).way {
            Way::Shared => 100,
            Way::Alone => 10,
        };
        sharing.record(Duration::from_micros(10 * trips), trips);
        assert_eq!(sharing.way, Way::Shared);
    }
}

#[test]
fn a_call_goes_on_shared_when_its_patience_is_over() {
    let now = Instant::now();
    let call = |patience| Call {
        way: Way::Alone,
        dispatches: 0,
        span: Some(now - Duration::from_millis(1)..now),
        patience: Some(patience),
    };
    assert!(call(Duration::MAX).is_alone());
    assert!(!call(Duration::ZERO).is_alone());
}
