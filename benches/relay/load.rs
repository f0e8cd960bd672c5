//! Makes calls over any transport, checks every answer, and times them. All figures are seconds.

use std::time::{Duration, Instant};

use crate::Result;
use crate::workload::{self, Exchange};

const WARM_UP: Duration = Duration::from_millis(200);
const MEASURED: Duration = Duration::from_secs(1);
const STARTS: usize = 9;

/// An open conversation. Answers may come in any order.
pub trait Transport {
    fn send(&mut self, id: u64, call: &[u8]) -> Result<()>;
    fn receive(&mut self) -> Result<&[u8]>;
}

/// The median time of a call, with one in flight.
pub fn latency(transport: &mut impl Transport, exchange: &Exchange) -> Result<f64> {
    let mut calls = Calls::new(transport, exchange);
    calls.sustain(1, WARM_UP)?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < MEASURED {
        let sent = Instant::now();
        calls.make_one()?;
        times.push(sent.elapsed().as_secs_f64());
    }
    median(times)
}

/// The mean time from one answer to the next, with `depth` calls in flight.
pub fn pace(transport: &mut impl Transport, exchange: &Exchange, depth: usize) -> Result<f64> {
    let mut calls = Calls::new(transport, exchange);
    calls.sustain(depth, WARM_UP)?;
    let start = Instant::now();
    let answered = calls.sustain(depth, MEASURED)?;
    Ok(start.elapsed().as_secs_f64() / f64::from(answered))
}

/// The median time from nothing to the first result. The greeting alone could come before the lock is checked.
pub fn start_up<T: Transport>(connect: impl Fn() -> Result<T>, exchange: &Exchange) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        let mut transport = connect()?;
        Calls::new(&mut transport, exchange).make_one()?;
        Ok(start.elapsed().as_secs_f64())
    };
    median((0..STARTS).map(once).collect::<Result<_>>()?)
}

pub fn median(mut figures: Vec<f64>) -> Result<f64> {
    figures.sort_by(f64::total_cmp);
    Ok(*figures.get(figures.len() / 2).ok_or("nothing was measured")?)
}

struct Calls<'a, T> {
    transport: &'a mut T,
    exchange: &'a Exchange,
    last_id: u64,
    open: Vec<u64>,
}

impl<'a, T: Transport> Calls<'a, T> {
    fn new(transport: &'a mut T, exchange: &'a Exchange) -> Self {
        Self { transport, exchange, last_id: 0, open: Vec::new() }
    }

    fn make_one(&mut self) -> Result<()> {
        self.send()?;
        self.receive()
    }

    /// Keeps `depth` calls in flight for `span`, waits for the last of them, and counts the answers.
    fn sustain(&mut self, depth: usize, span: Duration) -> Result<u32> {
        let (start, mut answered) = (Instant::now(), 0);
        loop {
            while self.open.len() < depth && start.elapsed() < span {
                self.send()?;
            }
            if self.open.is_empty() {
                return Ok(answered);
            }
            self.receive()?;
            answered += 1;
        }
    }

    fn send(&mut self) -> Result<()> {
        self.last_id += 1;
        self.open.push(self.last_id);
        self.transport.send(self.last_id, &self.exchange.call)
    }

    fn receive(&mut self) -> Result<()> {
        let message = self.transport.receive()?;
        let right = workload::split(message).filter(|(_, answer)| *answer == self.exchange.answer.trim_ascii_end());
        let place = right.and_then(|(id, _)| self.open.iter().position(|open| *open == id));
        let place = place.ok_or_else(|| format!("a wrong answer: {:.400}", String::from_utf8_lossy(message)))?;
        self.open.swap_remove(place);
        Ok(())
    }
}
