//! Channels between tasks.

use super::Vm;
use crate::cost;
use crate::heap::{Channel, Ref, Wake};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

impl Vm<'_> {
    pub(crate) fn new_channel(&mut self, capacity: Option<usize>) -> Result<Value> {
        self.pay(cost::NEW_CHANNEL)?;
        self.store(Channel {
            capacity,
            ..Channel::default()
        })
        .map(Value::Channel)
    }

    /// The builtin `send`.
    pub(crate) fn send(&mut self, channel: Ref<Channel>, item: Value) -> Result<Value> {
        if self.heap.channels[channel].is_closed {
            return Err(Unwind::error("runtime", "send on closed channel"));
        }
        while let Some(receiver) = self.heap.channels[channel].receivers.pop_front() {
            if self.wake(receiver, Wake::Value(item))? {
                return Ok(Value::Nil);
            }
        }
        let Channel {
            ref items,
            capacity,
            ..
        } = self.heap.channels[channel];
        let Some(capacity) = capacity.filter(|&capacity| items.len() >= capacity) else {
            self.make_room_in(1, |vm| &mut vm.heap.channels[channel].items)?;
            self.heap.channels[channel].items.push_back(item);
            return Ok(Value::Nil);
        };
        self.require_coroutine(format_args!(
            "send: channel is full (maxsize={capacity}) and a blocking send needs a coroutine"
        ))?;
        self.make_room_in(1, |vm| &mut vm.heap.channels[channel].senders)?;
        let sender = self.block("send", true);
        self.heap.channels[channel]
            .senders
            .push_back((sender, item));
        Err(Unwind::SUSPENDED)
    }

    /// The builtin `recv`.
    pub(crate) fn receive(&mut self, channel: Ref<Channel>) -> Result<Value> {
        // Waking can collect, so the items stay in the channel until it is done.
        while let Some(&(sender, item)) = self.heap.channels[channel].senders.front() {
            let was_waiting = self.wake(sender, Wake::Value(Value::Nil))?;
            let Channel { items, senders, .. } = &mut self.heap.channels[channel];
            senders.pop_front();
            if was_waiting {
                let oldest = items.pop_front();
                items.push_back(item);
                return Ok(oldest.unwrap_or_default());
            }
        }
        let Channel {
            items, is_closed, ..
        } = &mut self.heap.channels[channel];
        if *is_closed || !items.is_empty() {
            return Ok(items.pop_front().unwrap_or_default());
        }
        self.require_coroutine("recv(channel) outside coroutine")?;
        self.make_room_in(1, |vm| &mut vm.heap.channels[channel].receivers)?;
        let receiver = self.block("recv", true);
        self.heap.channels[channel].receivers.push_back(receiver);
        Err(Unwind::SUSPENDED)
    }

    /// The builtin `close`. Blocked senders deliver, past the capacity, and go on.
    pub(crate) fn close(&mut self, channel: Ref<Channel>) -> Result<Value> {
        self.heap.channels[channel].is_closed = true;
        while let Some(&(sender, item)) = self.heap.channels[channel].senders.front() {
            self.make_room_in(1, |vm| &mut vm.heap.channels[channel].items)?;
            if self.wake(sender, Wake::Value(Value::Nil))? {
                self.heap.channels[channel].items.push_back(item);
            }
            self.heap.channels[channel].senders.pop_front();
        }
        while let Some(receiver) = self.heap.channels[channel].receivers.pop_front() {
            self.wake(receiver, Wake::Value(Value::Nil))?;
        }
        Ok(Value::Nil)
    }
}
