//! The queue of questions, between the guard and whoever answers.
//!
//! Nothing here waits for a viewer. Viewers follow the queue's latest state, a `QueueView`, and answer by id, so an
//! answer cannot land on a question other than the one shown. The queue's thread runs the guard's replies in order.
//! That can be slow, so a second thread times questions out while there are any.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use record::Answered;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::question::{Answer, Choice, Pending, Question};

/// Who answers when the policy says "ask".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnAsk {
    /// A person on the terminal or at a `watch`. With neither, the answer is no.
    Auto,
    /// A person, whenever one comes.
    Wait,
    Deny,
    Allow,
}

/// What a viewer shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueView {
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
    NothingToMask,
}

/// Is given the question's id and its answer.
type Reply = Box<dyn FnOnce(&str, Answer) + Send>;
type Task = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct QuestionQueue(Arc<Shared>);

struct Shared {
    run: String,
    on_ask: OnAsk,
    timeout: Duration,
    state: Mutex<State>,
    watchers: AtomicUsize,
    tasks: mpsc::Sender<Task>,
    view: watch::Sender<QueueView>,
}

#[derive(Default)]
struct State {
    /// Oldest first, and so in order of deadline.
    waiting: VecDeque<Waiting>,
    asked: u64,
    terminal: bool,
    away: bool,
    closed: bool,
    /// The thread that times questions out is running.
    is_timed: bool,
}

struct Waiting {
    pending: Arc<Pending>,
    since: Instant,
    reply: Reply,
}

/// An attached `watch`, until dropped.
pub struct Watcher(QuestionQueue);

impl QuestionQueue {
    /// Starts the queue's thread. `terminal` says whether the front has one to ask on.
    pub fn open(run: &str, on_ask: OnAsk, timeout: Duration, terminal: bool) -> io::Result<Self> {
        let (tasks, due) = mpsc::channel::<Task>();
        let shared = Arc::new(Shared {
            run: run.to_owned(),
            on_ask,
            timeout,
            state: Mutex::new(State { terminal, ..State::default() }),
            watchers: AtomicUsize::new(0),
            tasks,
            view: watch::Sender::default(),
        });
        std::thread::Builder::new().name("queue".into()).spawn(move || due.into_iter().for_each(|task| task()))?;
        Ok(Self(shared))
    }

    /// The answer, when `--on-ask` decides or nobody is there to ask.
    pub fn instant_answer(&self) -> Option<Answer> {
        self.standing_answer(&self.state())
    }

    /// Queues the question and returns its id. `reply` runs exactly once, on the queue's thread.
    pub fn ask(&self, question: Question, reply: Reply) -> String {
        let mut state = self.state();
        state.asked += 1;
        let id = format!("{}.{}", self.0.run, state.asked);
        let asked = Timestamp::now();
        let expires = asked.checked_add(self.0.timeout).unwrap_or(Timestamp::MAX);
        let pending = Arc::new(Pending { id: id.clone(), run: self.0.run.clone(), asked, expires, question });
        state.waiting.push_back(Waiting { pending, since: Instant::now(), reply });
        self.review(&mut state);
        if !state.is_timed && !state.waiting.is_empty() {
            let queue = self.clone();
            state.is_timed =
                std::thread::Builder::new().name("time-out".into()).spawn(move || queue.keep_time()).is_ok();
        }
        // A question that cannot time out could hold its call for ever.
        if !state.is_timed {
            self.drain(&mut state, Answer::no(Answered::Abandoned));
            self.review(&mut state);
        }
        id
    }

    /// The caller has gone.
    pub fn withdraw(&self, id: &str) {
        let _ = self.settle(id, Answer::no(Answered::Abandoned));
    }

    pub fn is_watched(&self) -> bool {
        self.0.watchers.load(Ordering::Relaxed) > 0
    }

    /// The run that asked the question with this id.
    pub fn run_of(id: &str) -> Option<&str> {
        id.rsplit_once('.').map(|(run, _)| run)
    }

    pub fn pending(&self) -> Vec<Arc<Pending>> {
        self.state().waiting.iter().map(|waiting| waiting.pending.clone()).collect()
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

    /// The front has found somewhere to ask: an editor's session.
    pub fn terminal_found(&self) {
        self.update(|state| state.terminal = true);
    }

    pub fn terminal_gone(&self) {
        self.update(|state| (state.terminal, state.away) = (false, false));
    }

    pub fn attach_watcher(&self) -> Watcher {
        self.0.watchers.fetch_add(1, Ordering::Relaxed);
        self.key_pressed();
        Watcher(self.clone())
    }

    pub fn follow_view(&self) -> watch::Receiver<QueueView> {
        let mut view = self.0.view.subscribe();
        view.mark_changed();
        view
    }

    /// Runs `task` on the queue's thread, after every reply that is already due.
    pub fn later(&self, task: impl FnOnce() + Send + 'static) {
        // That thread outlives every `QuestionQueue`, unless it panicked. A reply dropped here refuses its call.
        let _ = self.0.tasks.send(Box::new(task));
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

    /// A `watch`, or whoever `--on-ask wait` expects, may be there although nobody is at the terminal.
    fn is_away(&self, state: &State) -> bool {
        state.away && self.0.on_ask == OnAsk::Auto && !self.is_watched()
    }

    fn standing_answer(&self, state: &State) -> Option<Answer> {
        match self.0.on_ask {
            _ if state.closed => Some(Answer::no(Answered::Abandoned)),
            OnAsk::Allow => Some(Answer { yes: true, ..Answer::no(Answered::Flag) }),
            OnAsk::Deny => Some(Answer::no(Answered::Flag)),
            _ if self.is_away(state) => Some(Answer::no(Answered::TimedOut)),
            OnAsk::Auto if !state.terminal && !self.is_watched() => Some(Answer::no(Answered::Nobody)),
            OnAsk::Auto | OnAsk::Wait => None,
        }
    }

    /// After any change: answers what can no longer be asked, and tells the viewers.
    fn review(&self, state: &mut State) {
        if let Some(answer) = self.standing_answer(state) {
            self.drain(state, answer);
        }
        let first = state.waiting.front().map(|waiting| waiting.pending.clone());
        self.0.view.send_replace(QueueView {
            first,
            behind: state.waiting.len().saturating_sub(1),
            away: self.is_away(state),
        });
    }

    fn drain(&self, state: &mut State, answer: Answer) {
        state.waiting.drain(..).for_each(|waiting| self.deliver(waiting, answer));
    }

    fn settle(&self, id: &str, answer: Answer) -> Result<(), AnswerError> {
        let mut state = self.state();
        let place = state.waiting.iter().position(|waiting| waiting.pending.id == id).ok_or(AnswerError::NotWaiting)?;
        if answer.masks && !state.waiting[place].pending.question.offers_masking {
            return Err(AnswerError::NothingToMask);
        }
        if answer.how == Answered::Always && !answer.masks && state.waiting[place].pending.question.saves.is_none() {
            return Err(AnswerError::NoRuleToSave);
        }
        state.waiting.remove(place).into_iter().for_each(|waiting| self.deliver(waiting, answer));
        while answer.masks
            && let Some(next) = state.waiting.iter().position(|it| it.pending.question.offers_masking)
        {
            state.waiting.remove(next).into_iter().for_each(|waiting| self.deliver(waiting, Choice::Mask.into()));
        }
        self.review(&mut state);
        Ok(())
    }

    fn deliver(&self, Waiting { pending, reply, .. }: Waiting, answer: Answer) {
        self.later(move || reply(&pending.id, answer));
    }

    /// Times questions out, until the queue is empty.
    fn keep_time(&self) {
        while let Some(left) = self.expire() {
            std::thread::sleep(left);
        }
    }

    /// Times out what is overdue, and returns how long the next question has left.
    fn expire(&self) -> Option<Duration> {
        let mut state = self.state();
        while let Some(overdue) = state.waiting.pop_front_if(|waiting| waiting.since.elapsed() >= self.0.timeout) {
            self.deliver(overdue, Answer::no(Answered::TimedOut));
            state.away = state.terminal;
            self.review(&mut state);
        }
        state.is_timed = !state.waiting.is_empty();
        state.waiting.front().map(|waiting| self.0.timeout.saturating_sub(waiting.since.elapsed()))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.0.watchers.fetch_sub(1, Ordering::Relaxed);
        self.0.update(|_| ());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn ask(queue: &QuestionQueue) -> (String, impl Fn() -> Answer + use<>) {
        let (reply, answer) = mpsc::channel();
        let id = queue.ask(Question::default(), Box::new(move |_, answer| _ = reply.send(answer)));
        (id, move || answer.recv_timeout(Duration::from_secs(30)).unwrap())
    }

    #[test]
    fn an_answer_reaches_its_own_question_once() {
        let queue = QuestionQueue::open("r", OnAsk::Wait, LONG, false).unwrap();
        let ((first, first_answer), (second, second_answer)) = (ask(&queue), ask(&queue));
        assert_eq!(queue.answer(&second, Choice::Always), Err(AnswerError::NoRuleToSave));
        assert_eq!(queue.answer(&second, Choice::Once), Ok(()));
        assert_eq!(queue.answer(&second, Choice::Once), Err(AnswerError::NotWaiting));
        assert_eq!(second_answer(), Choice::Once.into());
        queue.withdraw(&first);
        assert_eq!(first_answer(), Answer::no(Answered::Abandoned));
    }

    #[test]
    fn auto_refuses_when_the_last_viewer_leaves() {
        let queue = QuestionQueue::open("r", OnAsk::Auto, LONG, true).unwrap();
        let watcher = queue.attach_watcher();
        let (_, answer) = ask(&queue);
        queue.terminal_gone();
        assert_eq!(queue.pending().len(), 1);
        drop(watcher);
        assert_eq!(answer(), Answer::no(Answered::Nobody));
    }

    #[test]
    fn a_time_out_refuses_later_questions_only_where_nobody_else_could_answer() {
        for (on_ask, is_watched, refuses) in
            [(OnAsk::Auto, false, true), (OnAsk::Auto, true, false), (OnAsk::Wait, false, false)]
        {
            let queue = QuestionQueue::open("r", on_ask, Duration::from_millis(1), true).unwrap();
            let _watcher = is_watched.then(|| queue.attach_watcher());
            assert_eq!(ask(&queue).1(), Answer::no(Answered::TimedOut));
            assert_eq!(queue.instant_answer().is_some(), refuses);
            assert_eq!(queue.follow_view().borrow().away, refuses);
            queue.key_pressed();
            assert_eq!(queue.instant_answer(), None);
        }
    }
}
