//! The little of DNS (RFC 1035) that it takes to answer a question about an address.

use std::net::Ipv4Addr;

use limits_core::internal::fixed::net::ANSWER_LIFETIME;
use toolbound_allowlist::internal::is_host_name;

const TYPE_A: [u8; 2] = [0, 1];
const TYPE_AAAA: [u8; 2] = [0, 28];
const CLASS_INTERNET: [u8; 2] = [0, 1];

/// Stands for the name that starts right after the header, which is the question's.
const NAME_OF_QUESTION: [u8; 2] = [0xC0, 12];

/// Bits of the header's first byte of flags, and then of its second.
const IS_ANSWER_OR_OPCODE: u8 = 0xF8;
const IS_AUTHORITATIVE_ANSWER: u8 = 0x84;
const WANTS_RECURSION: u8 = 0x01;
const HAS_RECURSION: u8 = 0x80;

/// A standard query with one question.
pub(crate) struct Query<'a> {
    header: &'a [u8; 12],
    question: &'a [u8],
    kind: [u8; 2],
    /// In lower case. `None` if no host could have it.
    pub(crate) name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reply {
    /// The name has this address, and no other record.
    Address(Ipv4Addr),
    NoSuchName,
    Failure,
}

impl<'a> Query<'a> {
    pub(crate) fn parse(packet: &'a [u8]) -> Option<Self> {
        let (header, body) = packet.split_first_chunk::<12>()?;
        let [_, _, flags, _, 0, 1, ..] = *header else {
            return None;
        };
        if flags & IS_ANSWER_OR_OPCODE != 0 {
            return None;
        }
        let mut labels = Vec::new();
        let (mut length, mut rest) = body.split_first()?;
        while *length != 0 {
            let (label, after) = rest.split_at_checked(usize::from(*length))?;
            labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
            (length, rest) = after.split_first()?;
        }
        let (&[first, second, _, _], rest) = rest.split_first_chunk()?;
        let name = labels.join(".");
        let is_name = is_host_name(&name) && !labels.iter().any(|label| label.contains('.'));
        Some(Self {
            header,
            question: &body[..body.len() - rest.len()],
            kind: [first, second],
            name: is_name.then_some(name),
        })
    }

    pub(crate) fn asks_for_address(&self) -> bool {
        self.kind == TYPE_A || self.kind == TYPE_AAAA
    }

    pub(crate) fn answer(&self, reply: Reply) -> Vec<u8> {
        let (code, address) = match reply {
            Reply::Address(address) if self.kind == TYPE_A => (0, Some(address)),
            Reply::Address(_) => (0, None),
            Reply::Failure => (2, None),
            Reply::NoSuchName => (3, None),
        };
        let [id @ .., flags, _, _, _, _, _, _, _, _, _] = *self.header;
        let mut packet = id.to_vec();
        packet.push(IS_AUTHORITATIVE_ANSWER | (flags & WANTS_RECURSION));
        packet.push(HAS_RECURSION | code);
        // The numbers of questions, answers, name servers and further records.
        for count in [1, u16::from(address.is_some()), 0, 0] {
            packet.extend(count.to_be_bytes());
        }
        packet.extend(self.question);
        if let Some(address) = address {
            packet.extend([NAME_OF_QUESTION, TYPE_A, CLASS_INTERNET].as_flattened());
            packet.extend(ANSWER_LIFETIME.to_be_bytes());
            packet.extend((address.octets().len() as u16).to_be_bytes());
            packet.extend(address.octets());
        }
        packet
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"\xab\xcd\x01\0\0\x01\0\0\0\0\0\0\x03PKg\x04test\0\0\x01\0\x01";

    #[test]
    fn an_answer_repeats_the_question_as_it_was_written() {
        let query = Query::parse(QUERY).unwrap();
        assert_eq!(query.name.as_deref(), Some("pkg.test"));
        let expected = b"\xab\xcd\x85\x80\0\x01\0\x01\0\0\0\0\x03PKg\x04test\0\0\x01\0\x01\
                         \xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc6\x12\0\x02";
        assert_eq!(
            query.answer(Reply::Address([198, 18, 0, 2].into())),
            expected
        );
    }

    #[test]
    fn a_damaged_query_never_yields_a_malformed_name() {
        for length in 0..QUERY.len() {
            assert!(Query::parse(&QUERY[..length]).is_none());
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mut packet = QUERY.to_vec();
            packet[random.usize(..QUERY.len())] = random.u8(..);
            if let Some(name) = Query::parse(&packet).and_then(|query| query.name) {
                assert!(
                    is_host_name(&name) && name.split('.').count() <= 2,
                    "{name}"
                );
            }
        }
    }
}
