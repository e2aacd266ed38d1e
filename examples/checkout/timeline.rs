//! Customers, and a line of the timeline for every few of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use circuit_runtime::{Breaker, CircuitError, CircuitErrorKind, State, Transition};
use tokio::sync::broadcast::Receiver;

use crate::orders::{Orders, PayError, Quote};
use crate::payments::Payments;

const CUSTOMERS_A_LINE: u32 = 5;
const BETWEEN_CUSTOMERS: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Line {
    refused: u32,
    fallbacks: u32,
    paid: u32,
    declined: u32,
    unpaid: u32,
}

pub struct Timeline {
    orders: Orders,
    payments: Arc<Payments>,
    breaker: Breaker,
    transitions: Receiver<Transition>,
    began: Instant,
    customers: u32,
    refused: u32,
    stale_quotes: u32,
    /// Every state so far.
    pub states: Vec<State>,
    /// Orders that the order service took for paid.
    pub paid: u32,
}

pub fn is_refusal(error: &CircuitError) -> bool {
    error.kind() == CircuitErrorKind::Open
}

impl Timeline {
    pub fn new(orders: Orders, payments: Arc<Payments>, breaker: Breaker) -> Self {
        println!(" time  breaker       reached  refused  fallbacks   paid  declined  not paid");
        let (transitions, states) = (circuit_runtime::subscribe(), vec![breaker.state()]);
        Self {
            orders,
            payments,
            breaker,
            transitions,
            began: Instant::now(),
            customers: 0,
            refused: 0,
            stale_quotes: 0,
            states,
            paid: 0,
        }
    }

    pub fn note(&self, text: &str) {
        println!("{:>4.1}s  -- {text}", self.began.elapsed().as_secs_f64());
    }

    /// Serves half a second's customers and prints a line about them.
    pub async fn advance(&mut self) {
        let mut line = Line::default();
        for _ in 0..CUSTOMERS_A_LINE {
            tokio::time::sleep(BETWEEN_CUSTOMERS).await;
            self.serve_customer(&mut line).await;
            while let Ok(Transition { from, to, reason, .. }) = self.transitions.try_recv() {
                self.note(&format!("{from} -> {to}: {reason}"));
                self.states.push(to);
            }
        }
        let Line { refused, fallbacks, paid, declined, unpaid } = line;
        self.paid += paid;
        self.refused += refused;
        println!(
            "{:>4.1}s  {:<12} {:>8} {refused:>8} {fallbacks:>10} {paid:>6} {declined:>9} {unpaid:>9}",
            self.began.elapsed().as_secs_f64(),
            self.breaker.state(),
            self.payments.reached.swap(0, Relaxed),
        );
    }

    pub fn sum_up(&self) {
        let Self { customers, paid, refused, stale_quotes, .. } = self;
        println!("\n{customers} customers came, and {paid} paid.");
        println!("The breaker kept {refused} calls away from the payment service.");
        println!("The fallback gave {stale_quotes} customers the last known price.");
        println!("Add `-- --serve` to break it yourself, with the status page and metrics.");
    }

    async fn serve_customer(&mut self, line: &mut Line) {
        self.customers += 1;
        // While payments is down, one customer in five wants something that was never quoted.
        let is_novel = self.customers % 5 == 1 && self.payments.broken.load(Relaxed);
        let item: String =
            if is_novel { format!("novelty-{}", self.customers) } else { "tea".into() };
        let card = if self.customers.is_multiple_of(5) { "expired" } else { "good" };

        let was_refused =
            |error: &PayError| matches!(error, PayError::Circuit(it) if is_refusal(it));
        let (fell_back, refused) = match self.orders.quote(&item).await {
            Ok((_, Quote::Fresh)) => (false, false),
            Ok((_, Quote::Stale { refused })) => {
                self.stale_quotes += 1;
                (true, refused)
            }
            Err(error) => (true, was_refused(&error)),
        };
        line.fallbacks += u32::from(fell_back);
        line.refused += u32::from(refused);
        match self.orders.charge(card).await {
            Ok(()) => line.paid += 1,
            Err(PayError::Declined) => line.declined += 1,
            Err(error) => {
                line.unpaid += 1;
                line.refused += u32::from(was_refused(&error));
            }
        }
    }
}
