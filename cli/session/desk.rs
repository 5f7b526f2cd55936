//! The queue of questions, between the guard and whoever answers.
//!
//! Nothing here blocks on a viewer. Viewers follow the queue's latest state, the `Board`, and answer by id, so an
//! answer cannot land on a question other than the one shown. Live lines go through bounded rings, where a slow viewer
//! loses the oldest. One thread, the clerk, runs the guard's replies in order and times questions out.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use record::Answered;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};

use super::question::{Answer, Choice, Pending, Question};

const LINES_BUFFERED: usize = 256;

/// Who answers when the policy says "ask".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OnAsk {
    /// Ask on the terminal or an attached `watch`; with neither, refuse
    #[default]
    Auto,
    /// Hold the call until someone answers, with or without a terminal
    Wait,
    /// Refuse without asking
    Deny,
    /// Allow without asking
    Allow,
}

/// What a viewer shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub first: Option<Arc<Pending>>,
    /// How many wait behind it.
    pub behind: usize,
    /// A question timed out on the terminal, and no key has been pressed since.
    pub away: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum AnswerError {
    NotWaiting,
    NoRuleToSave,
}

type Reply = Box<dyn FnOnce(Answer) + Send>;
type Errand = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Desk(Arc<Shared>);

struct Shared {
    run: String,
    on_ask: OnAsk,
    timeout: Duration,
    state: Mutex<State>,
    watchers: AtomicUsize,
    clerk: mpsc::Sender<Errand>,
    board: watch::Sender<Board>,
    refusals: broadcast::Sender<String>,
    changes: broadcast::Sender<String>,
}

#[derive(Default)]
struct State {
    /// Oldest first, and so in order of deadline.
    queue: VecDeque<Waiting>,
    asked: u64,
    terminal: bool,
    away: bool,
    closed: bool,
}

struct Waiting {
    pending: Arc<Pending>,
    since: Instant,
    reply: Reply,
}

/// An attached `watch`, until dropped.
pub struct Watcher(Desk);

impl Desk {
    /// Starts the clerk. `terminal` says whether the front has one to ask on.
    pub fn open(run: &str, on_ask: OnAsk, timeout: Duration, terminal: bool) -> io::Result<Self> {
        let (clerk, errands) = mpsc::channel();
        let shared = Arc::new(Shared {
            run: run.to_owned(),
            on_ask,
            timeout,
            state: Mutex::new(State { terminal, ..State::default() }),
            watchers: AtomicUsize::new(0),
            clerk,
            board: watch::Sender::default(),
            refusals: broadcast::Sender::new(LINES_BUFFERED),
            changes: broadcast::Sender::new(LINES_BUFFERED),
        });
        let desk = Arc::downgrade(&shared);
        std::thread::Builder::new().name("clerk".into()).spawn(move || clerk_loop(&desk, &errands))?;
        Ok(Self(shared))
    }

    /// The answer, when `--on-ask` decides or nobody is there to ask.
    pub fn instant_answer(&self) -> Option<Answer> {
        self.standing_answer(&self.state())
    }

    /// Queues the question and returns its id. `reply` runs exactly once, on the clerk's thread.
    pub fn ask(&self, question: Question, reply: Reply) -> String {
        let mut state = self.state();
        state.asked += 1;
        let id = format!("{}.{}", self.0.run, state.asked);
        let asked = Timestamp::now();
        let expires = asked.checked_add(self.0.timeout).unwrap_or(Timestamp::MAX);
        let pending = Arc::new(Pending { id: id.clone(), run: self.0.run.clone(), asked, expires, question });
        state.queue.push_back(Waiting { pending, since: Instant::now(), reply });
        self.review(&mut state);
        // Wakes the clerk, to learn of the deadline.
        self.later(|| ());
        id
    }

    /// The caller has gone.
    pub fn withdraw(&self, id: &str) {
        let _ = self.settle(id, Answer::no(Answered::Abandoned));
    }

    /// A live line, for the front and for `watch`.
    pub fn refusal(&self, line: String) {
        let _ = self.0.refusals.send(line);
    }

    pub fn is_watched(&self) -> bool {
        self.0.watchers.load(Ordering::Relaxed) > 0
    }

    /// A live line, for `watch` only.
    pub fn change(&self, line: String) {
        let _ = self.0.changes.send(line);
    }

    /// The run that asked the question with this id.
    pub fn run_of(id: &str) -> Option<&str> {
        id.rsplit_once('.').map(|(run, _)| run)
    }

    pub fn pending(&self) -> Vec<Arc<Pending>> {
        self.state().queue.iter().map(|waiting| waiting.pending.clone()).collect()
    }

    pub fn answer(&self, id: &str, choice: Choice) -> Result<(), AnswerError> {
        self.settle(id, choice.into())
    }

    /// Refuses all that waits. A held caller cannot handle a signal, so an interrupt must release it.
    pub fn refuse_all(&self) {
        let mut state = self.state();
        self.drain(&mut state, Answer::no(Answered::No));
        self.review(&mut state);
    }

    /// The run is being stopped: nothing more is asked.
    pub fn close(&self) {
        self.update(|state| state.closed = true);
    }

    pub fn key_pressed(&self) {
        self.update(|state| state.away = false);
    }

    pub fn terminal_gone(&self) {
        self.update(|state| (state.terminal, state.away) = (false, false));
    }

    pub fn attach_watcher(&self) -> Watcher {
        self.0.watchers.fetch_add(1, Ordering::Relaxed);
        self.key_pressed();
        Watcher(self.clone())
    }

    pub fn follow_board(&self) -> watch::Receiver<Board> {
        let mut board = self.0.board.subscribe();
        board.mark_changed();
        board
    }

    pub fn follow_refusals(&self) -> broadcast::Receiver<String> {
        self.0.refusals.subscribe()
    }

    pub fn follow_changes(&self) -> broadcast::Receiver<String> {
        self.0.changes.subscribe()
    }

    /// Runs `errand` on the clerk's thread, after every reply that is already due.
    pub fn later(&self, errand: impl FnOnce() + Send + 'static) {
        // The clerk outlives every `Desk`, unless it panicked. A reply dropped here refuses its call.
        let _ = self.0.clerk.send(Box::new(errand));
    }

    /// Blocks until every reply that is already due has run.
    pub fn flush(&self) {
        let (done, wait) = mpsc::channel::<()>();
        self.later(move || drop(done));
        let _ = wait.recv();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        self.review(&mut state);
    }

    fn standing_answer(&self, state: &State) -> Option<Answer> {
        match self.0.on_ask {
            _ if state.closed => Some(Answer::no(Answered::Abandoned)),
            OnAsk::Allow => Some(Answer { yes: true, how: Answered::Flag }),
            OnAsk::Deny => Some(Answer::no(Answered::Flag)),
            _ if state.away => Some(Answer::no(Answered::TimedOut)),
            OnAsk::Auto if !state.terminal && !self.is_watched() => Some(Answer::no(Answered::Nobody)),
            OnAsk::Auto | OnAsk::Wait => None,
        }
    }

    /// After any change: answers what can no longer be asked, and tells the viewers.
    fn review(&self, state: &mut State) {
        if let Some(answer) = self.standing_answer(state) {
            self.drain(state, answer);
        }
        let first = state.queue.front().map(|waiting| waiting.pending.clone());
        self.0.board.send_replace(Board { first, behind: state.queue.len().saturating_sub(1), away: state.away });
    }

    fn drain(&self, state: &mut State, answer: Answer) {
        state.queue.drain(..).for_each(|waiting| self.deliver(waiting, answer));
    }

    fn settle(&self, id: &str, answer: Answer) -> Result<(), AnswerError> {
        let mut state = self.state();
        let place = state.queue.iter().position(|waiting| waiting.pending.id == id).ok_or(AnswerError::NotWaiting)?;
        if answer.how == Answered::Always && state.queue[place].pending.question.saves.is_none() {
            return Err(AnswerError::NoRuleToSave);
        }
        state.queue.remove(place).into_iter().for_each(|waiting| self.deliver(waiting, answer));
        self.review(&mut state);
        Ok(())
    }

    fn deliver(&self, Waiting { pending, reply, .. }: Waiting, answer: Answer) {
        self.change(format!("question {}: {answer}", pending.id));
        self.later(move || reply(answer));
    }

    /// Times out what is overdue, and returns how long the next question has left.
    fn expire(&self) -> Option<Duration> {
        let mut state = self.state();
        while let Some(overdue) = state.queue.pop_front_if(|waiting| waiting.since.elapsed() >= self.0.timeout) {
            self.deliver(overdue, Answer::no(Answered::TimedOut));
            state.away = state.terminal;
            self.review(&mut state);
        }
        state.queue.front().map(|waiting| self.0.timeout.saturating_sub(waiting.since.elapsed()))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.0.watchers.fetch_sub(1, Ordering::Relaxed);
        self.0.update(|_| ());
    }
}

fn clerk_loop(desk: &Weak<Shared>, errands: &mpsc::Receiver<Errand>) {
    loop {
        let left = desk.upgrade().and_then(|shared| Desk(shared).expire());
        match errands.recv_timeout(left.unwrap_or(Duration::MAX)) {
            Ok(errand) => errand(),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn ask(desk: &Desk) -> (String, impl Fn() -> Answer + use<>) {
        let (reply, answer) = mpsc::channel();
        let id = desk.ask(Question::default(), Box::new(move |answer| _ = reply.send(answer)));
        (id, move || answer.recv_timeout(Duration::from_secs(30)).unwrap())
    }

    #[test]
    fn an_answer_reaches_its_own_question_once() {
        let desk = Desk::open("r", OnAsk::Wait, LONG, false).unwrap();
        let ((first, first_answer), (second, second_answer)) = (ask(&desk), ask(&desk));
        assert_eq!(desk.answer(&second, Choice::Always), Err(AnswerError::NoRuleToSave));
        assert_eq!(desk.answer(&second, Choice::Once), Ok(()));
        assert_eq!(desk.answer(&second, Choice::Once), Err(AnswerError::NotWaiting));
        assert_eq!(second_answer(), Choice::Once.into());
        desk.withdraw(&first);
        assert_eq!(first_answer(), Answer::no(Answered::Abandoned));
    }

    #[test]
    fn auto_refuses_when_the_last_viewer_leaves() {
        let desk = Desk::open("r", OnAsk::Auto, LONG, true).unwrap();
        let watcher = desk.attach_watcher();
        let (_, answer) = ask(&desk);
        desk.terminal_gone();
        assert_eq!(desk.pending().len(), 1);
        drop(watcher);
        assert_eq!(answer(), Answer::no(Answered::Nobody));
    }

    #[test]
    fn only_a_time_out_on_the_terminal_refuses_later_questions() {
        for terminal in [true, false] {
            let desk = Desk::open("r", OnAsk::Wait, Duration::from_millis(1), terminal).unwrap();
            assert_eq!(ask(&desk).1(), Answer::no(Answered::TimedOut));
            assert_eq!(desk.instant_answer().is_some(), terminal);
            desk.key_pressed();
            assert_eq!(desk.instant_answer(), None);
        }
    }
}
